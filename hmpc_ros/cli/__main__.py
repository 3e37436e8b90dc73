import sys

from hmpc_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
