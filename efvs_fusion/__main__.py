import sys

from efvs_fusion.cli.main import main

sys.exit(main())
