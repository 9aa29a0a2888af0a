package daemon

import (
	"os"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/godwit/godwit/cmd/internal/broker"
)

func TestKubernetesExampleHasValidFlags(t *testing.T) {
	text, err := os.ReadFile("../../../../deploy/broker/kubernetes.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []struct{ Args []string } }
			}
		}
	}
	if err := yaml.Unmarshal(text, &deployment); err != nil {
		t.Fatal(err)
	}
	var s settings
	if err := s.flags().Parse(deployment.Spec.Template.Spec.Containers[0].Args); err != nil {
		t.Fatal(err)
	}
	if err := s.check(); err != nil {
		t.Error(err)
	}
	if allowed, err := broker.ParseAllowList(s.allowedBrokers); err != nil || len(allowed) == 0 {
		t.Errorf("the allowed brokers are %v, %v", allowed, err)
	}
	if s.dataDir != "" {
		t.Errorf("each replica would have its own broker in %s", s.dataDir)
	}
}
