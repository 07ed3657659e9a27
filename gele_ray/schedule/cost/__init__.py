"""What the jobs that are left will take: time, memory, disk and workers."""
