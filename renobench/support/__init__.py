"""What any program needs: errors, atomic files, limits, progress, signals and options."""
