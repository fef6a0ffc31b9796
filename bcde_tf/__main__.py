import sys

from bcde_tf.cli.main import main

sys.exit(main())
