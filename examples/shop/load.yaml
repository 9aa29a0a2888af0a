host: 127.0.0.1:50051
insecure: true
concurrency: 10
total: 1000
threshold: ["errors=0", "browse/List.p99<5s"]

feed: users.csv
setup:
  - call: shop.Auth/Login
    data: {user: "{{.Row.user}}", password: "{{.Row.password}}"}
    save: {token: reply.token}

scenarios:
  - name: browse
    weight: 8
    steps:
      - call: shop.Catalog/List
        metadata: {authorization: "Bearer {{.Vars.token}}"}
        expect: size(reply.items) > 0
        save: {id: "reply.items[0].id"}
      - call: shop.Catalog/Get
        data: {id: "{{.Vars.id}}"}
  - name: buy
    weight: 2
    steps:
      - call: shop.Orders/Place
        feed: orders.csv
        metadata: {authorization: "Bearer {{.Vars.token}}"}
        data: {item_id: "{{.Row.item}}", quantity: "{{.Row.quantity}}"}
        expect: reply.cents > 0
        save: {order: reply.id}
      - pause: 1ms-5ms
      - call: shop.Orders/Track
        metadata: {authorization: "Bearer {{.Vars.token}}"}
        data: {order_id: "{{.Vars.order}}"}
        expect:
          - reply.id == vars.order
          - replies.exists(order, order.state == Order.State.SHIPPED)
