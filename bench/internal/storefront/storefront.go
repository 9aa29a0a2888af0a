// Package storefront owns the service of the REST rows, which every stack runs.
package storefront

import (
	"context"
	"errors"

	"github.com/godwit/godwit/cmd/bench/internal/corpus"
	"github.com/godwit/godwit/cmd/bench/internal/gen/shoppb"
	"github.com/godwit/godwit/cmd/bench/internal/gen/storefrontpb"
)

// Query is that of every GET, and sets each field that the path leaves.
const Query = "languageCode=en-GB&showCancelled=true&depotIds=7&depotIds=11"

// Service implements shop.v1.Storefront.
type Service struct {
	orders map[string]*shoppb.Order
}

// Orders returns those that can be fetched. They are one page, so that the collector has little to mark.
func Orders() []*shoppb.Order {
	pages := corpus.Pages()
	return pages[len(pages)/2].GetOrders()
}

// New returns the service.
func New() *Service {
	s := &Service{orders: map[string]*shoppb.Order{}}
	for _, order := range Orders() {
		s.orders[order.GetName()] = order
	}
	return s
}

// GetOrder fails unless both the path and the query were read.
func (s *Service) GetOrder(_ context.Context, request *storefrontpb.GetOrderRequest) (*shoppb.Order, error) {
	order := s.orders[request.GetName()]
	if order == nil || request.GetLanguageCode() == "" || !request.GetShowCancelled() || len(request.GetDepotIds()) != 2 {
		return nil, errors.New("the request lacks a field, or names no order")
	}
	return order, nil
}

// Echo returns the request.
func (*Service) Echo(_ context.Context, page *shoppb.Page) (*shoppb.Page, error) { return page, nil }
