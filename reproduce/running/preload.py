"""Imported once by the fork server, so that each run starts in a new process that has TensorFlow loaded."""

from bcde_tf.runtime import import_quietly

import_quietly()
