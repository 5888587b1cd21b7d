"""`python -m mechdihedral`."""

from mechdihedral.cli import main

if __name__ == "__main__":
    main()
