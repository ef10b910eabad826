"""From surveys to bundles, and how good those are."""
