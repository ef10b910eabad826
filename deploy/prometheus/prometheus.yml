# Scrapes `wayfix metrics` on this machine. docs/metrics.md has the steps.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - wayfix.rules.yml

scrape_configs:
  - job_name: wayfix
    static_configs:
      - targets: ["127.0.0.1:9750"]
