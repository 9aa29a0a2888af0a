package result

// CallsPerRun returns how many calls a run of a scenario made on average, or 1
// for a load without scenarios.
func (r *Result) CallsPerRun() float64 {
	var runs int64
	for _, scenario := range r.Scenarios {
		runs += scenario.Count
	}
	if runs == 0 {
		return 1
	}
	return float64(r.Count) / float64(runs)
}
