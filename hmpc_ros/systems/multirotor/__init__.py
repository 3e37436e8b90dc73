"""Flying bodies that rotors lift."""
