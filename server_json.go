package godwit

import (
	"slices"

	"github.com/godwit/godwit/internal/codec"
)

// A jsonChoice is one of the options for JSON.
type jsonChoice struct {
	option    string
	protocols []Protocol // empty for every web protocol
	set       func(*codec.JSONOptions)
}

func chooseJSON(option string, protocols []Protocol, set func(*codec.JSONOptions)) ServerOption {
	choice := jsonChoice{option, slices.Clone(protocols), set}
	return serverOption(func(o *serverOptions) { o.http.json = append(o.http.json, choice) })
}

// JSONDefaults says whether JSON replies have the fields that hold their default
// values. By default Twirp's and REST's do.
//
// Like the other options for JSON, it applies to the given protocols, or else to
// GRPCWeb, Connect, Twirp and REST alike. A later option overrides an earlier one.
func JSONDefaults(write bool, protocols ...Protocol) ServerOption {
	return chooseJSON("JSONDefaults", protocols, func(o *codec.JSONOptions) { o.Defaults = write })
}

// JSONProtoNames says whether JSON replies name fields as the .proto file does, and
// not in lowerCamelCase. By default only Twirp's do. Requests may have either.
func JSONProtoNames(use bool, protocols ...Protocol) ServerOption {
	return chooseJSON("JSONProtoNames", protocols, func(o *codec.JSONOptions) { o.ProtoNames = use })
}

// JSONEnumNumbers says whether JSON replies have the numbers of enum values, and not
// their names. By default they have the names. Requests may have either.
func JSONEnumNumbers(use bool, protocols ...Protocol) ServerOption {
	return chooseJSON("JSONEnumNumbers", protocols, func(o *codec.JSONOptions) { o.EnumNumbers = use })
}

// JSONRejectUnknown says whether a JSON request with an unknown field or enum name is
// refused. By default those are dropped, so that a newer client can be understood.
func JSONRejectUnknown(reject bool, protocols ...Protocol) ServerOption {
	return chooseJSON("JSONRejectUnknown", protocols, func(o *codec.JSONOptions) { o.RejectUnknown = reject })
}

func (c *jsonChoice) appliesTo(p Protocol) bool {
	return slices.Contains(webProtocols, p) && (len(c.protocols) == 0 || slices.Contains(c.protocols, p))
}

// jsonOptions returns a protocol's own habits, with the user's choices.
func (o *serverOptions) jsonOptions(p Protocol) codec.JSONOptions {
	var options codec.JSONOptions
	options.Defaults = p == Twirp || p == REST
	options.ProtoNames = p == Twirp
	for _, choice := range o.http.json {
		if choice.appliesTo(p) {
			choice.set(&options)
		}
	}
	return options
}

// checkJSON refuses an option for JSON that would have no effect.
func (o *serverOptions) checkJSON() {
	for _, choice := range o.http.json {
		if !o.speaksWeb() {
			o.refuse(choice.option + needsWeb)
		}
		for _, p := range choice.protocols {
			if !slices.Contains(webProtocols, p) || !o.speaks(p) {
				o.refuse(choice.option + " names " + p.String() + ", which is not a web protocol of this server")
			}
		}
		replaced := codec.Registered("json") != nil || o.Call.Codec != nil && o.Call.Codec.Name() == "json"
		usesReplacement := func(p Protocol) bool { return p != REST && o.speaks(p) && choice.appliesTo(p) }
		if replaced && slices.ContainsFunc(webProtocols, usesReplacement) {
			o.refuse(choice.option + ` has no effect on the program's own codec "json", which all but REST use`)
		}
	}
}
