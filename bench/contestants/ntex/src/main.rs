//! The ntex contestant: `ntex ADDRESS [PAGES]`, where PAGES is a directory of List's replies.

/// Lets each connection have a clone of a service.
macro_rules! clone_for_each_connection {
    ($service:ty) => {
        impl ntex::service::ServiceFactory<(), ntex_grpc::server::ServerRequest> for $service {
            type Res = ntex_grpc::server::ServerResponse;
            type Error = ntex_grpc::server::ServerError;
            type Service = Self;
            type InitError = std::convert::Infallible;

            async fn create(&self, _: &()) -> Result<Self, Self::InitError> {
                Ok(self.clone())
            }
        }
    };
}

mod echo;
mod orders;

/// The Makefile generates these.
#[allow(warnings)]
mod pb {
    pub mod flex;
    pub mod godwit_echo_v1;
    pub mod shop_v1;
}

use std::{env, error::Error, thread};

use ntex::server::{Server, create_tcp_listener};
use ntex::{SharedCfg, io::IoConfig, util::BytePageSize};
use ntex_grpc::server::GrpcServer;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// The windows are those of the tuned grpc-go contestant.
const STREAM_WINDOW: i32 = 4 << 20;
const CONNECTION_WINDOW: i32 = 16 << 20;
const MAX_STREAMS: u32 = 4096;
const BACKLOG: i32 = 4096;

#[ntex::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let address = args.next().ok_or("usage: ntex ADDRESS [PAGES]")?.parse()?;
    let orders = orders::Orders::read(args.next())?;
    let listener = create_tcp_listener(address, BACKLOG)?;
    println!("{}", listener.local_addr()?);
    let services = async move |_: &_| GrpcServer::new(echo::Flex).service(echo::Echo).service(orders.clone());
    Server::builder()
        .listen("grpc", listener, SharedCfg::new("grpc").add(buffers()).add(http2()), services)?
        .workers(thread::available_parallelism()?.get())
        .run()
        .await?;
    Ok(())
}

/// Larger buffers than the defaults save system calls on large messages.
fn buffers() -> IoConfig {
    IoConfig::new()
        .set_read_size(BytePageSize::Size16, BytePageSize::Size64)
        .set_write_size(BytePageSize::Size64)
        .set_write_backpressure(256 << 10)
}

fn http2() -> ntex_h2::ServiceConfig {
    ntex_h2::ServiceConfig::new()
        .set_max_concurrent_streams(MAX_STREAMS)
        .set_initial_window_size(STREAM_WINDOW)
        .set_initial_connection_window_size(CONNECTION_WINDOW)
}
