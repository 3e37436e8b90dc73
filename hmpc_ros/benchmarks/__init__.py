"""The measurements behind `hmpc bench`. Each kind is a module with `run(out, quick)`."""
