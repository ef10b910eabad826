"""Installing bundles safely: the store, signing, flashing, swapping and probation."""
