package httprule

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Load returns the router of the methods' annotations, and of the rules in service
// configurations, which are YAML. Its errors name the method at fault.
func Load(methods []protoreflect.MethodDescriptor, configs [][]byte) (*Router, error) {
	configured, err := rulesByMethod(methods, configs)
	if err != nil {
		return nil, err
	}
	router := new(Router)
	for _, method := range methods {
		bindings, err := bindMethod(method, configured[method.FullName()])
		if err != nil {
			return nil, fmt.Errorf("method %s: %w", method.FullName(), err)
		}
		for _, b := range bindings {
			if err := router.add(b); err != nil {
				return nil, err
			}
		}
	}
	return router, nil
}

// bindMethod lets a configured rule replace an annotated one with the same method and path.
func bindMethod(method protoreflect.MethodDescriptor, configured []*annotations.HttpRule) ([]*Binding, error) {
	bindings, err := bindRules(method, configured)
	if err != nil {
		return nil, err
	}
	options := new(descriptorpb.MethodOptions)
	if err := ReadOptions(method, options); err != nil {
		return nil, err
	}
	rule, _ := proto.GetExtension(options, annotations.E_Http).(*annotations.HttpRule)
	if rule == nil {
		return bindings, nil
	}
	annotated, err := bindRules(method, []*annotations.HttpRule{rule})
	if err != nil {
		return nil, err
	}
	annotated = slices.DeleteFunc(annotated, func(a *Binding) bool {
		return slices.ContainsFunc(bindings, func(b *Binding) bool {
			return a.HTTPMethod == b.HTTPMethod && a.Template.Text == b.Template.Text
		})
	})
	return append(bindings, annotated...), nil
}

func bindRules(method protoreflect.MethodDescriptor, rules []*annotations.HttpRule) ([]*Binding, error) {
	var bindings []*Binding
	for _, first := range rules {
		for i, rule := range append([]*annotations.HttpRule{first}, first.GetAdditionalBindings()...) {
			if i > 0 && len(rule.GetAdditionalBindings()) > 0 {
				return nil, errors.New("additional_bindings may not have additional_bindings of their own")
			}
			b, err := bind(method, rule)
			if err != nil {
				return nil, err
			}
			bindings = append(bindings, b)
		}
	}
	return bindings, nil
}

// ReadOptions fills in a descriptor's options, with their extensions as generated
// types. In a descriptor that was loaded at run time they are dynamic or unparsed.
func ReadOptions(d protoreflect.Descriptor, options proto.Message) error {
	encoded, err := proto.Marshal(d.Options())
	if err != nil {
		return err
	}
	return proto.Unmarshal(encoded, options)
}

func rulesByMethod(methods []protoreflect.MethodDescriptor, configs [][]byte) (map[protoreflect.FullName][]*annotations.HttpRule, error) {
	rules := make(map[protoreflect.FullName][]*annotations.HttpRule, len(methods))
	for _, method := range methods {
		rules[method.FullName()] = nil
	}
	for _, config := range configs {
		section, err := parseConfig(config)
		if err != nil {
			return nil, fmt.Errorf("service config: %w", err)
		}
		for _, rule := range section.GetRules() {
			name := protoreflect.FullName(strings.TrimPrefix(strings.TrimSpace(rule.GetSelector()), "."))
			earlier, known := rules[name]
			if !known {
				return nil, fmt.Errorf("service config: selector %q is not the full name of a method that is served", rule.GetSelector())
			}
			rules[name] = append(earlier, rule)
		}
	}
	return rules, nil
}

// parseConfig returns the http section of a google.api.Service.
func parseConfig(config []byte) (*annotations.Http, error) {
	var service struct {
		HTTP map[string]any `yaml:"http"`
	}
	if err := yaml.Unmarshal(config, &service); err != nil {
		return nil, err
	}
	if service.HTTP == nil {
		return nil, errors.New(`it has no section "http"`)
	}
	// Each rule is tried alone first, so that its fault names its method.
	rules, _ := service.HTTP["rules"].([]any)
	for _, item := range rules {
		rule, _ := item.(map[string]any)
		selector, named := rule["selector"].(string)
		if err := fromYAML(rule, new(annotations.HttpRule)); err != nil && named {
			return nil, fmt.Errorf("method %s: %w", selector, err)
		}
	}
	section := new(annotations.Http)
	if err := fromYAML(service.HTTP, section); err != nil {
		return nil, fmt.Errorf(`in section "http": %w`, err)
	}
	return section, nil
}

func fromYAML(mapping map[string]any, message proto.Message) error {
	text, err := json.Marshal(mapping)
	if err != nil {
		return err
	}
	return protojson.Unmarshal(text, message)
}
