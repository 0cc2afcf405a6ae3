"""A loss is measured by its gradient, rebuilt, and compared with the rebuilt one."""
