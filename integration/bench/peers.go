package main

func (w workload) peers(dir string, files []string, want *map[string]*int64) ([]*engine, error) {
	return nil, nil
}
