"""An advantage function is measured, rebuilt, and compared with the rebuilt one."""
