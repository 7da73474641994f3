//! What the errors give to code that walks or converts them.

use std::error::Error;
use std::io::{self, ErrorKind};

use weirgate::{DeadlineExceeded, Panic, RecvError, Rejected, TaskError, TaskGroup};

use crate::support::on_paused_clock;

fn source<T: Error + 'static>(error: &dyn Error) -> Option<&T> {
    error.source()?.downcast_ref()
}

#[test]
fn an_error_that_wraps_another_gives_it_as_its_source() {
    on_paused_clock(async {
        let full = Rejected::Full;
        assert_eq!(source(&TaskError::Rejected(full)), Some(&full));
        assert_eq!(source(&RecvError::Failed(full)), Some(&full));
        assert!(TaskError::Aborted.source().is_none());
        assert!(RecvError::<Rejected>::Lagged(1).source().is_none());

        let group = TaskGroup::new();
        let panicked = group.spawn(async { panic!("boom") }).await.unwrap_err();
        assert_eq!(source(&panicked).map(Panic::message), Some("boom"));
    });
}

#[test]
fn an_io_error_has_a_fitting_kind_and_the_original_inside() {
    fn check<E: Error + Clone + PartialEq + Send + Sync + 'static>(error: E, kind: ErrorKind)
    where
        io::Error: From<E>,
    {
        let converted = io::Error::from(error.clone());
        assert_eq!(converted.kind(), kind, "{error}");
        assert_eq!(converted.downcast().ok(), Some(error));
    }

    for (rejected, kind) in [
        (Rejected::Full, ErrorKind::ResourceBusy),
        (Rejected::TimedOut, ErrorKind::TimedOut),
        (Rejected::Closed, ErrorKind::Other),
        (Rejected::Cancelled, ErrorKind::Other),
    ] {
        check(rejected, kind);
        check(TaskError::Rejected(rejected), kind);
    }
    check(TaskError::Aborted, ErrorKind::Other);
    check(DeadlineExceeded, ErrorKind::TimedOut);
}
