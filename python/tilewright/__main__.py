"""`python -m tilewright` is the command."""

from tilewright_command import main

if __name__ == "__main__":
    main()
