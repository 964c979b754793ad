import sys

from harness import ROOT

sys.path.append(str(ROOT / "tests" / "backend-ptx"))  # for its graphs, which suit any GPU
