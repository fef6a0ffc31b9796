"""Try a variation of the `fast` recipe: `python -m reproduce.tune conditional 5000 steps=3000`."""

from reproduce.measuring.tune import main

if __name__ == "__main__":
    main()
