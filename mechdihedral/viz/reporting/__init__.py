"""The parts of the report: its opening, each cluster, and each further probe. templates/report.html lays them out."""
