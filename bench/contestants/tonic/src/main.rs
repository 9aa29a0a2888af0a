//! The tonic contestant: `tonic ADDRESS [PAGES]`, where PAGES is a directory of List's replies.

mod echo;
mod orders;

use std::{env, error::Error, net::SocketAddr, thread};

use tokio::{net::TcpSocket, runtime};
use tonic::transport::{Server, server::TcpIncoming};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[allow(dead_code)]
mod pb {
    tonic::include_proto!("flex");
    tonic::include_proto!("godwit.echo.v1");
    tonic::include_proto!("shop.v1");
}

// The windows are those of the tuned grpc-go contestant.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const MAX_STREAMS: u32 = 4096;
const BACKLOG: u32 = 4096;

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let address = args.next().ok_or("usage: tonic ADDRESS [PAGES]")?.parse()?;
    let orders = orders::Orders::read(args.next())?;
    // On one core, the scheduler that steals no work is the cheaper.
    let mut builder = match thread::available_parallelism()?.get() {
        1 => runtime::Builder::new_current_thread(),
        _ => runtime::Builder::new_multi_thread(),
    };
    builder.enable_all().build()?.block_on(serve(address, orders))
}

async fn serve(address: SocketAddr, orders: orders::Orders) -> Result<(), Box<dyn Error>> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    println!("{}", listener.local_addr()?);
    Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(MAX_STREAMS)
        .add_service(pb::echo_server::EchoServer::new(echo::Echo))
        .add_service(pb::flex_service_server::FlexServiceServer::new(echo::Echo))
        .add_service(orders::orders_server::OrdersServer::new(orders))
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await?;
    Ok(())
}
