"""What every input becomes before anything is computed: runs, labels and their ids."""
