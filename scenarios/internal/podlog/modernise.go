package podlog

func modernise(*Entry) {}
