"""A likelihood from coarse to fine, for images and series. The paper has none, and it leaves the paper's bottleneck.

The pixels of y are put in levels. The first are the *anchors*, a sparse lattice that the decoder explains from z. Each
later level lies between the pixels before it, and a small MLP predicts each of its pixels from its nearest neighbours
among those, in y or in x:

    p(y | z, x) = p(anchors | z, x) · p(level 1 | anchors, z, x) · p(level 2 | anchors, level 1, z, x) · ...

The pixels of one level are independent given the earlier levels. So `log_prob` is exact, and a draw takes one pass a
level.
"""
