"""What `make demo` and `make paper` run besides the commands. Not a public interface."""
