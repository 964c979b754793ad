import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(TESTS), str(TESTS / "numeric")]

from harness import BUILD  # noqa: E402

sys.path.insert(0, str(BUILD / "python"))

from random_graphs.campaign import main  # noqa: E402

if __name__ == "__main__":
    sys.exit(main())
