"""Trees, forests and boosting for interval targets."""
