"""Sets and folders of images, and the tasks that are made of them."""
