# The scenario that scenario.sh measures, against examples/shop.
feed: ../examples/shop/users.csv
metadata: {authorization: "Bearer {{.Vars.token}}"}
setup:
  - call: shop.Auth/Login
    data: {user: "{{.Row.user}}"}
    save: {token: reply.token}
scenarios:
  - name: buy
    steps:
      - call: shop.Catalog/List
        expect: size(reply.items) > 0
        save: {id: "reply.items[0].id"}
      - call: shop.Catalog/Get
        data: {id: "{{.Vars.id}}"}
        expect: reply.id == vars.id
      - call: shop.Orders/Place
        data: {item_id: "{{.Vars.id}}", quantity: 2}
        expect: reply.cents > 0
