"""What commands run on: the plugin registry, pools, Trainers, loggers and output folders."""
