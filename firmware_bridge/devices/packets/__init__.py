"""What the Wi-Fi CSI devices share. Each gives a `Format`; decoding and log reading follow from it."""
