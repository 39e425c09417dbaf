"""The pages for everyone who logs in, whatever their role. They write through `routerapp.control`."""
