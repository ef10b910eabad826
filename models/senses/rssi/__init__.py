"""The Wi-Fi signal-strength sense: a map of each access point, matched against scans."""
