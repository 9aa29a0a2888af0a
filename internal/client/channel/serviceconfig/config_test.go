package serviceconfig

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/balancer"
	stockleast "google.golang.org/grpc/balancer/leastrequest"
)

const sample = `{
	"loadBalancingConfig": [{"unheard_of": {}}, {"least_request": {"choiceCount": 3}}],
	"retryThrottling": {"maxTokens": 3, "tokenRatio": 0.5},
	"methodConfig": [
		{"name": [{}], "timeout": "1s"},
		{"name": [{"service": "a"}], "timeout": "2s", "hedgingPolicy": {"maxAttempts": 9, "nonFatalStatusCodes": [14]}},
		{"name": [{"service": "a", "method": "b"}], "timeout": "0.003s", "maxRequestMessageBytes": "64"}
	]}`

func TestMostSpecificEntryWins(t *testing.T) {
	c, err := Parse(sample, 5)
	if err != nil {
		t.Fatal(err)
	}
	for method, want := range map[string]time.Duration{"/a/b": 3 * time.Millisecond, "/a/c": 2 * time.Second, "/ab/b": time.Second, "bare": time.Second} {
		if got := *c.Method(method).Timeout; got != want {
			t.Errorf("%s: the timeout is %v, want %v", method, got, want)
		}
	}
	if m := c.Method("/a/b"); m.Hedging != nil || *m.MaxRequest != 64 {
		t.Errorf("entries were merged: %+v", m)
	}
	if got := c.Method("/a/c").Hedging.MaxAttempts; got != 5 {
		t.Errorf("maxAttempts is %d, want the cap", got)
	}
}

func TestBothNamesOfLeastRequestGiveTheRegisteredPolicy(t *testing.T) {
	for _, name := range []string{"least_request", "least_request_experimental"} {
		c, err := Parse(`{"loadBalancingConfig":[{"`+name+`":{}}]}`, 5)
		if err != nil {
			t.Fatal(err)
		}
		if c.Balancer != balancer.Get(stockleast.Name) {
			t.Errorf("%s: got a %T", name, c.Balancer)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	method := func(body string) string { return `{"methodConfig":[{"name":[{}],` + body + `}]}` }
	for text, want := range map[string]string{
		``:                                      "unexpected end",
		`{"loadBalancingConfig":[]}`:            "none of the load balancing policies",
		`{"loadBalancingPolicy":"round-robin"}`: "round-robin",
		`{"loadBalancingConfig":[{"a":{},"b":{}}]}`:                                "must name one",
		`{"loadBalancingConfig":[{"least_request":{"choiceCount":1}}]}`:            "least_request",
		`{"retryThrottling":{"maxTokens":1001,"tokenRatio":1}}`:                    "maxTokens",
		`{"retryThrottling":{"maxTokens":1}}`:                                      "tokenRatio",
		`{"methodConfig":[{"name":[{"method":"m"}]}]}`:                             "without a service",
		`{"methodConfig":[{"name":[{"service":"s"}]},{"name":[{"service":"s"}]}]}`: "methodConfig[1]: duplicated",
		method(`"timeout":"5ms"`):                                                  `"5ms" is not a duration`,
		method(`"maxRequestMessageBytes":-1`):                                      "maxRequestMessageBytes",
		method(`"retryPolicy":{"maxAttempts":1}`):                                  "maxAttempts",
		method(`"retryPolicy":{"maxAttempts":2}`):                                  "initialBackoff",
		method(`"retryPolicy":{"retryableStatusCodes":["BUSY"]}`):                  "BUSY",
		method(`"hedgingPolicy":{"maxAttempts":2,"hedgingDelay":"-1s"}`):           "hedgingDelay",
		method(`"hedgingPolicy":{},"retryPolicy":{}`):                              "not both",
	} {
		if _, err := Parse(text, 5); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestThrottleRecovers(t *testing.T) {
	throttle, err := newThrottle(3, 0.5)
	if err != nil {
		t.Fatal(err)
	}
	fail, succeed := throttle.Failed, throttle.Succeeded
	for i, step := range []struct {
		do     func()
		allows bool
	}{
		{succeed, true}, {fail, true}, {fail, false}, {fail, false}, {fail, false}, // 3, 2, 1, 0, 0
		{succeed, false}, {succeed, false}, {succeed, false}, {succeed, true}, // 0.5, 1, 1.5, 2
	} {
		if step.do(); throttle.Allows() != step.allows {
			t.Fatalf("after step %d Allows is not %v", i, step.allows)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse(text, 5)
		if err != nil {
			return
		}
		if c.Balancer == nil {
			t.Fatal("no balancer")
		}
		for _, m := range c.methods {
			if m.Retry != nil && (m.Hedging != nil || m.Retry.MaxAttempts > 5) || m.Hedging != nil && m.Hedging.MaxAttempts > 5 {
				t.Fatalf("accepted %+v", m)
			}
		}
	})
}
