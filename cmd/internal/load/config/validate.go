package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxWorkers bounds the workers of a run, each of which is a goroutine.
const MaxWorkers = 1_000_000

// ValidateConnection refuses settings with which no connection can be made.
func (c *Config) ValidateConnection() error {
	if _, _, err := c.Endpoint(); err != nil {
		return err
	}
	switch {
	case strings.TrimSpace(c.Host) == "":
		return errors.New("no host: give host:port as an argument, or the host key in the config file")
	case strings.HasPrefix(c.Host, "xds:"):
		return errors.New("host: xds: targets are not supported; use host:port, dns:///name:port or unix:path")
	case (c.Cert == "") != (c.Key == ""):
		return errors.New("cert and key must be given together")
	case c.HTTP == "1.1" && c.Protocol == "grpc":
		return errors.New("gRPC does not run on HTTP/1.1; choose --protocol grpc-web, connect or twirp")
	case c.HTTP != "2" && c.Protocol == "lean":
		return errors.New("the lean protocol does not use HTTP; leave out --http")
	case c.HTTP == "3" && c.Insecure:
		return errors.New("HTTP/3 always uses TLS; replace --insecure with --cacert or --skipTLS")
	case c.HTTP != "2" && c.Keepalive > 0:
		return fmt.Errorf("keepalive sends HTTP/2 pings; leave it out with HTTP/%s", c.HTTP)
	case c.HTTP == "1.1" && c.SplitsNames():
		return errors.New("on HTTP/1.1, cname and authority must be the same")
	case c.TwirpPrefix != "" && c.Protocol != "twirp":
		return errors.New("twirp-prefix needs --protocol twirp")
	}
	return nil
}

// Validate refuses settings that contradict each other or describe no run.
func (c *Config) Validate() error {
	if err := c.ValidateConnection(); err != nil {
		return err
	}
	if err := c.Load.validate("load"); err != nil {
		return err
	}
	if err := c.Workers.validate("concurrency"); err != nil {
		return err
	}
	if err := c.validateWork(); err != nil {
		return err
	}
	workers := c.Concurrency
	if c.Workers.Kind != "const" {
		workers = max(workers, c.Workers.Start, c.Workers.End)
	}
	calls, _ := c.Limits()
	switch {
	case workers < 1 || workers > MaxWorkers:
		return fmt.Errorf("concurrency must be from 1 to %d", MaxWorkers)
	case c.MaxInFlight < 1 || c.MaxInFlight > MaxWorkers:
		return fmt.Errorf("max-in-flight must be from 1 to %d", MaxWorkers)
	case c.Connections < 1:
		return errors.New("connections must be at least 1")
	case c.Connections > workers:
		return fmt.Errorf("connections (%d) cannot exceed concurrency (%d)", c.Connections, workers)
	case calls > 0 && c.SkipFirst > calls && !c.FindMaxRate:
		return fmt.Errorf("skipFirst (%d) cannot exceed total (%d)", c.SkipFirst, calls)
	case c.StreamDynamicMessages && (c.Binary || c.BinaryFile != ""):
		return errors.New("stream-dynamic-messages needs JSON data, not binary")
	case c.FindMaxRate && (c.Load.Kind != "const" || c.Workers.Kind != "const" || c.Total > 0):
		return errors.New("find-max-rate chooses the rate and the number of calls; leave out total and the schedules")
	}
	return nil
}

// unused warns of settings that ghz accepts and that others make idle.
func (c *Config) unused() (warnings []string) {
	warn := func(idle bool, text string) {
		if idle {
			warnings = append(warnings, text)
		}
	}
	warn(c.Insecure && (c.CACert != "" || c.Cert != "" || c.CName != ""),
		"insecure means plaintext, so cacert, cert, key and cname are not used")
	warn(c.Load.Kind == "const" && (c.Load.Start > 0 || c.Load.End > 0 || c.Load.Step != 0),
		"load-start, load-end and load-step are not used without a load-schedule of step or line")
	warn(c.Workers.Kind == "const" && (c.Workers.Start > 1 || c.Workers.End > 0 || c.Workers.Step > 1),
		"concurrency-start, concurrency-end and concurrency-step are not used without a concurrency-schedule of step or line")
	warn(c.Load.leadsAway(), "load-step leads away from load-end, so the ramp never reaches it")
	warn(c.Workers.leadsAway(), "concurrency-step leads away from concurrency-end, so the ramp never reaches it")
	warn(!slices.Contains([]string{"", "close", "wait", "ignore"}, c.StopMode()),
		fmt.Sprintf("duration-stop %q is not close, wait or ignore, and is taken as close", c.DurationStop))
	return warnings
}

// leadsAway reports a step of the wrong sign. With a max-duration the level
// still moves to the end, and a step down from 0 is refused.
func (s Schedule) leadsAway() bool {
	return s.Kind != "const" && s.Start > 0 && s.End > 0 && s.MaxDuration == 0 && (s.End > s.Start && s.Step < 0 || s.End < s.Start && s.Step > 0)
}

func (s Schedule) validate(prefix string) error {
	switch {
	case s.Kind == "const":
		return nil
	case s.Start == s.End:
		return fmt.Errorf("%[1]s-start and %[1]s-end are both %d; a %s schedule needs them to differ", prefix, s.Start, s.Kind)
	case s.Step == 0:
		return fmt.Errorf("a %s schedule needs a %s-step other than 0", s.Kind, prefix)
	case s.Kind == "step" && s.StepDuration == 0:
		return fmt.Errorf("a step schedule needs a %s-step-duration", prefix)
	}
	if err := s.ramp(0).Check(); err != nil {
		return fmt.Errorf("%s-schedule would make no calls: %w", prefix, err)
	}
	return nil
}
