//! Provisioning, running and reporting for kubetrial.
