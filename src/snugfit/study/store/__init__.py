"""What a study keeps on disk: its folder, its runs, and which rows are sealed."""
