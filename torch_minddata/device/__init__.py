"""`DeviceQueue`: prefetching batches and copying them to the device."""
