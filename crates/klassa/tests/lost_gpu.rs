//! Device loss is permanent for the process, so this test has a separate binary.

use klassa::{Device, Mlp, burn::tensor};

#[test]
fn lost_device_returns_error_from_every_operation() {
    // Klassa shares a device that the program has opened, unless it must fall back to WGSL.
    let (_, setup) = tensor::Device::wgpu_options().init_with_setup().unwrap();
    let (x, y) = ([[0.0], [1.0]].repeat(20), [0, 1].repeat(20));
    let mlp = Mlp::hidden([4]).batch_size(4).device(Device::Wgpu);
    let model = mlp.clone().epochs(1).fit(&x, &y).unwrap();
    let mut training = mlp.begin(&x, &y).unwrap();
    training.epoch().unwrap();

    klassa_kernels::get_wgpu_device().unwrap_or(&setup.device).destroy();
    let results = [
        training.epoch().map(drop),
        training.finish().map(drop),
        model.predict(&x).map(drop),
        mlp.fit(&x, &y).map(drop),
    ];
    for result in results {
        let message = result.unwrap_err().to_string();
        assert!(message.contains("start again on the CPU"), "{message}");
    }
    assert!(mlp.device(Device::Auto).fit(&x, &y).is_ok());
}
