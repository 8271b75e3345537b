"""Models by name: what --model refers to, and the download of a published one."""
