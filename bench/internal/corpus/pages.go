package corpus

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/godwit/godwit/cmd/bench/internal/gen/shoppb"
)

// Pages returns new copies of the list replies, of 2 to 20 KiB each.
func Pages() []*shoppb.Page {
	const largestOrder = 1536
	d := newDice(1)
	var pages []*shoppb.Page
	for _, size := range d.sizes(2<<10, 20<<10-largestOrder) {
		page := &shoppb.Page{NextPageToken: d.hex(32), TotalSize: int32(d.between(100, 50_000))}
		for proto.Size(page) < size {
			page.Orders = append(page.Orders, d.order())
		}
		pages = append(pages, page)
	}
	return pages
}

func (d dice) order() *shoppb.Order {
	const day = 24 * time.Hour
	created := d.after(epoch, 90*day)
	currency := d.pick("EUR", "USD", "GBP", "JPY")
	order := &shoppb.Order{
		Name:       fmt.Sprintf("shops/%d/orders/%d", d.between(1, 900), d.between(1e5, 1e9)),
		Uid:        d.uuid(),
		Summary:    d.words(2, 5),
		Stage:      shoppb.Order_Stage(d.between(1, 4)),
		CreateTime: timestamppb.New(created),
		UpdateTime: timestamppb.New(d.after(created, 5*day)),
		Buyer:      d.buyer(),
		Total:      d.amount(currency),
		Labels:     map[string]string{},
		Surcharges: map[string]*shoppb.Amount{},
		Etag:       d.bytes(12),
		Express:    d.chance(25),
	}
	if order.GetStage() == shoppb.Order_STAGE_CANCELLED {
		order.CancelTime = timestamppb.New(d.after(created, day))
	}
	for range d.between(1, 5) {
		order.Lines = append(order.Lines, d.line(currency))
	}
	for range d.between(0, 5) {
		order.Labels[d.pick("channel", "campaign", "region", "tier", "source", "team", "experiment")] = d.words(1, 2)
	}
	for range d.between(0, 2) {
		order.Surcharges[d.pick("shipping", "handling", "customs", "insurance")] = d.amount(currency)
	}
	for range d.between(0, 3) {
		order.Tags = append(order.Tags, d.words(1, 1))
	}
	for range d.between(0, 4) {
		order.DepotIds = append(order.DepotIds, int64(d.between(1, 100_000)))
	}
	if d.chance(30) {
		order.Instructions = new(d.words(3, 14))
	}
	if d.chance(80) {
		order.Payment = &shoppb.Order_Card{Card: d.card()}
	} else {
		order.Payment = &shoppb.Order_Coupon{Coupon: strings.ToUpper(d.hex(10))}
	}
	return order
}

func (d dice) buyer() *shoppb.Buyer {
	given := d.pick("Ada", "Björn", "Chidi", "Dolores", "Emil", "Fatima", "Grace", "Hiro", "Ingrid", "Mateo", "Priya", "Tom")
	family := d.pick("Abara", "Brown", "Costa", "Dubois", "Eriksen", "Kowalski", "Müller", "Nakamura", "Patel", "Smith")
	address := &shoppb.Address{
		Town:      d.pick("Leeds", "Lyon", "Porto", "Osaka", "Denver", "Kraków", "Rotterdam", "Melbourne", "Nairobi"),
		Postcode:  fmt.Sprint(d.between(10_000, 99_999)),
		Country:   d.pick("GB", "FR", "PT", "JP", "US", "PL", "NL", "AU", "KE"),
		Latitude:  d.Float64()*180 - 90,
		Longitude: d.Float64()*360 - 180,
	}
	for range d.between(1, 2) {
		address.Street = append(address.Street, fmt.Sprintf("%d %s Road", d.between(1, 400), d.words(1, 2)))
	}
	buyer := &shoppb.Buyer{
		Id:       d.Int64N(1 << 40),
		FullName: given + " " + family,
		Email:    strings.ToLower(fmt.Sprintf("%s.%s%d@example.com", given, family, d.IntN(100))),
		Address:  address,
	}
	if d.chance(50) {
		buyer.LoyaltyPoints = new(d.Int32N(5000))
	}
	return buyer
}

func (d dice) line(currency string) *shoppb.Line {
	line := &shoppb.Line{
		Sku:      "SKU-" + strings.ToUpper(d.hex(8)),
		Title:    d.words(2, 5),
		Quantity: int32(d.between(1, 6)),
		Price:    d.amount(currency),
	}
	if d.chance(60) {
		line.Details = d.words(5, 18)
	}
	return line
}

func (d dice) amount(currency string) *shoppb.Amount {
	const nanosPerCent = 1e7
	return &shoppb.Amount{Currency: currency, Units: d.Int64N(600), Nanos: d.Int32N(100) * nanosPerCent}
}

func (d dice) card() *shoppb.Card {
	return &shoppb.Card{
		Network:     d.pick("visa", "mastercard", "amex"),
		LastDigits:  fmt.Sprintf("%04d", d.IntN(10_000)),
		ExpiryMonth: uint32(d.between(2027, 2031)*100 + d.between(1, 12)),
	}
}
