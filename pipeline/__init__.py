"""Settings, the DAG, the local runner and the command line."""
