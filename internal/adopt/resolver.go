package adopt

import (
	"errors"
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/serviceconfig"
)

// A ConnProvider is a grpc.ClientConnProvider, which grpc-go has from version 1.86.
type ConnProvider = func(key string) (grpc.ClientConnInterface, func(), error)

// An Attribute is an entry for a resolver's attributes.
type Attribute struct{ Key, Value any }

// ProviderAttribute returns the attribute in which balancers look for a provider.
func ProviderAttribute(provider ConnProvider) (*Attribute, error) {
	found := new(survey)
	specimens := collect(func(conn *grpc.ClientConn) {
		field := providerOf(found.open(reflect.ValueOf(conn)).inner("dopts"))
		if !field.IsValid() {
			found.fail(errors.New("it needs grpc-go 1.86 or later"))
			return
		}
		field.Set(reflect.ValueOf(provider))
	})
	// Attributes are a list, with the latest first.
	latest := found.open(reflect.ValueOf(specimens.attributes))
	attribute := &Attribute{*at[any](latest, "key"), *at[any](latest, "value")}
	if attribute.Key == (collector{}) {
		latest.mismatch("key", "is not the provider's")
	}
	return attribute, found.err
}

const providerField = "clientConnProvider"

// providerOf returns the field of the dial options that holds a provider, or an
// invalid value if this grpc-go has none.
func providerOf(options *fields) reflect.Value {
	if !options.has(providerField) {
		return reflect.Value{}
	}
	field := options.field(providerField)
	if !field.Type().AssignableTo(reflect.TypeFor[ConnProvider]()) {
		options.mismatch(providerField, "is a "+field.Type().String())
		return reflect.Value{}
	}
	return field
}

func readProvider(options *fields) (provider ConnProvider) {
	if field := providerOf(options); field.IsValid() {
		reflect.ValueOf(&provider).Elem().Set(field)
	}
	return provider
}

// Network returns the network, such as "unix", with which one of grpc-go's
// resolvers has marked an address, or "".
func Network(address resolver.Address) string {
	for list := reflect.ValueOf(address.Attributes); list.IsValid() && !list.IsNil(); {
		entry := open(list)
		key, value := reflect.ValueOf(*at[any](entry, "key")), *at[any](entry, "value")
		if key.Kind() == reflect.String && key.String() == "grpc.internal.transport.networktype" {
			network, _ := value.(string)
			return network
		}
		list = entry.field("parent")
	}
	return ""
}

// ConfigText returns the JSON of a service config that a stock client parsed.
func ConfigText(config serviceconfig.Config) (string, bool) {
	stock, ok := config.(*grpc.ServiceConfig) //nolint:staticcheck // It is what grpc-go's parser returns.
	if !ok {
		return "", false
	}
	f := open(reflect.ValueOf(stock))
	text := *at[string](f, "rawJSONString")
	return text, f.err == nil
}
