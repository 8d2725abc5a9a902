"""The entry point of `python -m crdask`."""

from crdask.jobs import main

if __name__ == "__main__":
    main()
