"""What all jobs share: `Job` and its factory, the runner, the discovery of sources and a run's summary."""
