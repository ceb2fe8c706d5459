"""What a Dask worker starts for a point: it reads the point, and prints the result as its last line."""

import sys

from softhier.sweeping.point import Point

if __name__ == "__main__":
    print("\n" + Point.model_validate_json(sys.stdin.buffer.read()).result().model_dump_json())
