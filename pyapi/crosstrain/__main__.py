import sys

from crosstrain._cli import main

if __name__ == "__main__":
    sys.exit(main())
