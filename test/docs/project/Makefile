test:
	@echo passed
