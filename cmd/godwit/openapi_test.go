package main

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

const ordersSchema = `syntax = "proto3";
package shop;

// Orders keeps orders.
service Orders {
  // Get returns <one> order.
  rpc Get(Order) returns (Order);
}

message Order {
  // The order's name.
  string name = 1;
  int64 unit_count = 2; // How many were bought.
}
`

func TestOpenAPIHasTheSchemasComments(t *testing.T) {
	schema := loadtest.File(t, "shop.proto", ordersSchema)
	rules := loadtest.File(t, "rules.yaml", `http: {rules: [{selector: shop.Orders.Get, get: "/v1/{name=orders/*}"}]}`)
	stdout, _ := newProcess(t, "openapi", "--proto", schema, "--service-config", rules, "--proto-names", "--api-version", "7").start().exits(0)
	type described struct{ Name, Description string }
	var document struct {
		Info  struct{ Title, Version string }
		Tags  []described
		Paths map[string]map[string]struct {
			Description string
			Parameters  []described
		}
	}
	if err := json.Unmarshal([]byte(stdout), &document); err != nil {
		t.Fatal(err)
	}
	get := document.Paths["/v1/orders/{ordersId}"]["get"]
	if document.Info.Title != "shop.Orders" || document.Info.Version != "7" || document.Tags[0].Description != "Orders keeps orders." ||
		get.Description != "Get returns <one> order." || get.Parameters[1] != (described{"unit_count", "How many were bought."}) {
		t.Errorf("got %s", stdout)
	}
}

func TestOpenAPIExplainsWhatItCannotDescribe(t *testing.T) {
	schema := loadtest.File(t, "shop.proto", ordersSchema)
	faulty := loadtest.File(t, "rules.yaml", `http: {rules: [{selector: shop.Orders.Get, get: "/{absent}"}]}`)
	for want, args := range map[string][]string{
		"--proto or --protoset":       nil,
		"no method has":               {"--proto", schema},
		"method shop.Orders.Get":      {"--proto", schema, "--service-config", faulty},
		"shop.Order is not a service": {"--proto", schema, "--service", "shop.Order"},
	} {
		stdout, stderr := newProcess(t, append([]string{"openapi"}, args...)...).start().exits(1)
		if stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%v: got %q and %q, want %q", args, stdout, stderr, want)
		}
	}
}

func TestOpenAPISaysHowAnHTTPBodyIsRead(t *testing.T) {
	for flag, want := range map[string]string{"--raw-requests": "*/*", "--raw-requests=false": "*/* application/json"} {
		stdout, _ := newProcess(t, "openapi", "--proto", "../../internal/test/shelfpb/shelf.proto", flag).start().exits(0)
		var document struct {
			Paths map[string]map[string]struct {
				RequestBody struct{ Content map[string]json.RawMessage }
			}
		}
		if err := json.Unmarshal([]byte(stdout), &document); err != nil {
			t.Fatal(err)
		}
		types := slices.Sorted(maps.Keys(document.Paths["/v1/files/{name}"]["put"].RequestBody.Content))
		if got := strings.Join(types, " "); got != want {
			t.Errorf("%s: got the content types %q, want %q", flag, got, want)
		}
	}
}

func TestOpenAPIReadsAnnotations(t *testing.T) {
	for _, source := range []string{"../../internal/test/shelfpb/shelf.proto", "../../internal/test/shelfpb"} {
		stdout, _ := newProcess(t, "openapi", "--proto", source).start().exits(0)
		if !strings.Contains(stdout, `"/v1/shelves/{shelvesId}/books/{booksId}:copy"`) {
			t.Errorf("%s: got %.500s", source, stdout)
		}
	}
}
